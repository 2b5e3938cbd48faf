"""CloudEvents, and their forms in HTTP. Nothing here does I/O.

`http.decode` reads a message in binary, structured or batch mode. Every mode applies the same rules to the
attributes, and gives an `Event` or raises `InvalidEvent`, so no later code has to validate one. `http.encode`
turns an event back into headers and a body: in binary mode, unless headers could change one of its values.

An event's data is carried byte for byte, so an envelope is cut into raw members and never re-encoded. Its
attributes are always proper text. Only parsed headers can hold surrogates, as `header_text` explains.
"""
