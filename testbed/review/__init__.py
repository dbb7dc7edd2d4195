"""What a pull request needs: the plan as text, its changes, its validity, and the suites to run."""
