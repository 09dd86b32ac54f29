"""What the entry points return: thin fronts on tables, analysis and views."""
