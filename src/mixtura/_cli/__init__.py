"""The command line. Whatever `main` imports must load at once, so that --help is quick."""
