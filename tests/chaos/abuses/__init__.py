"""One user does their worst, while a well-behaved bystander on the same worker times everything."""
