-- Takes :order, :item, :name, :email, the invoice's :pdf as base64, and the time to :remind at.
BEGIN IMMEDIATE;
INSERT INTO orders (id) VALUES (:order);
UPDATE stock SET count = count - 1 WHERE item = :item;

INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)
SELECT 'stock.counted', 'item', item, json_object('count', count) FROM stock WHERE item = :item;

INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)
VALUES ('order.paid', 'order', :order, json_object('name', :name, 'email', :email, 'cents', 1250, 'pdf', :pdf));

INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload, send_at)
VALUES ('pickup.soon', 'order', :order, json_object('email', :email), :remind);
COMMIT;
