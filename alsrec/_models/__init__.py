"""The estimators that take a users x items matrix, one to a file."""
