"""From resources to a Plan, with every reference followed. Pure: the same input gives the same Plan."""
