"""CloudEvents, and their forms in HTTP. Nothing here does I/O.

`http.decode` picks the content mode of a message, and has `binary`, `structured` or `batch` read it. Each
checks the rules in `attributes`, and gives an `Event` or raises `InvalidEvent`. `http.encode` turns an event
back into headers and a body, and `forced` does so in a mode that a subscriber asks for.

An event's data is carried byte for byte. `raw_json` cuts it out of an envelope without re-encoding it.
Its attributes are always proper text. Only headers can hold surrogates, and `header_text` converts those.
"""
