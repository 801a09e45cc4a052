"""From files as people save them to the records of `tom.data`."""
