"""What people read of a run or a check: pages, tables and terminal rows."""
