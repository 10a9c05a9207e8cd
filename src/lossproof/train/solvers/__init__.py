"""From a cost to its optimum: starts, models of the Hessian, descents and their guards."""
