"""What an editor shows while a project is typed. It knows nothing of any protocol."""
