"""The Embedded and Memory stores, which are one SQLite database on disk or in memory.

Each event is stored once, in the log. One reader goes through the log for all triggers. An event that a
trigger cannot finish at once gets a row in the table `waiting`, which keeps its record from being trimmed.
A parked event is such a row with no due time.

On the event loop: `store_class` opens a `store`, which has one `reader`, a `queue` for each trigger, and
the `parked` and stranded events. The queues collect changes in memory, and the store saves those in
one transaction with the reader's position. So the database always shows one consistent moment.

On the store's `thread`, since SQLite blocks: `database` joins the tables `chunks`, `waiting` and `triggers`,
`totals` counts what is in them, and `trimming` removes finished events. `schema` defines the tables,
`timeline` carries their times across a restart, and `migration` brings a file of format 1 up to date. `files`
notices a file that was deleted or replaced, and `salvage` rebuilds a damaged one.
"""
