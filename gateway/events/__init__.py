"""CloudEvents and their HTTP forms. Data is carried, never interpreted."""
