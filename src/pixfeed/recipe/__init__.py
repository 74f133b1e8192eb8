"""Steps, and the plans that they make from image sizes alone."""
