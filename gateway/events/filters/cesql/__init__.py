"""CloudEvents SQL 1.0, bounded in depth and in time.

`grammar` parses the text, and `expression` compiles the tree to closures. Those call the operators and
built-in functions in `functions` and `like`, on the three types in `values`.
"""
