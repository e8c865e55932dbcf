"""Where the lives of machines begin and end, and which of them end in failure."""
