CREATE TABLE products (id INTEGER PRIMARY KEY, region TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE sales (till TEXT NOT NULL, cents INTEGER NOT NULL);

INSERT INTO products VALUES (1, 'north', 250), (2, 'north', 320), (3, 'south', 180), (4, 'south', 410);
