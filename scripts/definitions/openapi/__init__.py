"""The OpenAPI description of the producer's side. `document` joins the parts that the other modules make.

Names, statuses and figures come from the gateway's own tables. Only the explanations are written here.
"""
