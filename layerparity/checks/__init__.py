"""What is compared, for users' pairs and for the twins alike. Each check gives a list of gaps."""
