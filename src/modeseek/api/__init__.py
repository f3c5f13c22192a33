"""The public functions and estimators: they check arguments, then call an application."""
