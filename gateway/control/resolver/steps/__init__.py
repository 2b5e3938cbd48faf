"""The steps that the driver takes around the kinds, which apply to every resource alike.

Before the kinds resolve anything, it selects the resources that are ours, carries over what cannot be read
now, and grants the claims. Afterwards it fits the results into the Plan, and lists what is not Ready.
Whenever a step calls a kind, it does so inside the `Boundary`, so a fault closes only that resource.
"""
