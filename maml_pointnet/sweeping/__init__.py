"""The sweep: which runs it holds, how long they will take, and running them."""
