"""`python -m mixtura` is the `mixtura` command."""

from mixtura._cli.main import main

if __name__ == "__main__":
    main(prog_name="mixtura")
