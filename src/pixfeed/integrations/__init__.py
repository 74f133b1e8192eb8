"""pixfeed inside other frameworks, one package each."""
