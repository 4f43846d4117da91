"""Run the LMTP server, the content filter and the milter: each if its section is configured.

It stays in the foreground and logs to standard error. SIGHUP reloads the configuration. SIGTERM
finishes the messages in hand and stops. New models are used without either.

example:
  mailfilter serve --config /etc/mailfilter/mailfilter.toml
"""

from argparse import ArgumentParser, Namespace

from mailfilter.cli.options import add_config_option, chosen_config


def configure(parser: ArgumentParser) -> None:
    """Add the command's options."""
    add_config_option(parser)


def run(arguments: Namespace) -> int:
    """Serve until stopped."""
    from mailfilter.servers.supervisor import serve  # `--help` needs none of it.

    serve(lambda: chosen_config(arguments))
    return 0
