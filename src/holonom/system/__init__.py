"""The compiled equations of a model, as the steppers see them."""
