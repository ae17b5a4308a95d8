"""What a change to a stack will do, told to the people who review it."""
