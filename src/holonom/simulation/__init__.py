"""The one driver, and what users call: simulate, Simulator, solve_ode and their results."""
