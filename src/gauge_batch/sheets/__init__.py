"""Files become typed scenarios, and problems with their cell addresses."""
