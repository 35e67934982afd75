from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from shop.orders import checkout


class Command(BaseCommand):
    help = "Takes an order for each total, and prints its id."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("totals", type=int, nargs="+")

    def handle(self, *args: Any, **options: Any) -> None:
        for total in options["totals"]:
            self.stdout.write(str(checkout(total).pk))
