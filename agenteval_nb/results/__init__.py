"""What the ways in return: thin fronts on tables, analysis and views."""
