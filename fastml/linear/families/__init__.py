"""What y is: a family gives the loss of a row, and its derivatives by the row's score."""
