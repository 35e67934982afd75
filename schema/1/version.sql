-- A view and not a row, so that a dump of the schema alone carries it. It comes last: a file that has it is complete.
CREATE VIEW IF NOT EXISTS sealpost_version AS SELECT 1 AS format;
