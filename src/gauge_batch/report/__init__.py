"""A plan as a workbook, a page or a table. Formats; decides nothing."""
