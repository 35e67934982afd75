"""A shop in Django, beside `sealpost serve`.

python3 manage.py migrate          creates the shop's table and sealpost's
python3 manage.py checkout 4200    takes an order, and emits order.created
python3 manage.py consume          applies Stripe's payments, and emits order.paid
"""

import os

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
    execute_from_command_line()
