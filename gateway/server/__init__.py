"""HTTP/1.1 listeners on Sanic, with every wait and buffer bounded."""
