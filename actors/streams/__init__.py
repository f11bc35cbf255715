"""Live reading of topics, inboxes and rooms, and waking the members of rooms."""
