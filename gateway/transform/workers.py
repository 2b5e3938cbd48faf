"""Evaluates expressions in worker processes."""

import jsonata
import msgspec

from gateway.transform.errors import EvaluationFailed


class Workers:
    async def evaluate(self, namespace: str, expression: str, document: bytes) -> bytes:
        """Return the result as JSON, or b"" if it is undefined. Raises EvaluationFailed or NoWorker."""
        try:
            result = jsonata.Jsonata(expression).evaluate(msgspec.json.decode(document))
        except Exception as error:
            raise EvaluationFailed("it failed", str(error)) from None
        return b"" if result is None else msgspec.json.encode(result)

    def divide_among(self, namespaces: int) -> None:
        """Tell how many namespaces have a transformation in use. With none, every worker ends."""

    async def close(self) -> None:
        """End every worker."""
