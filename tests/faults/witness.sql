-- Outbox rows are deleted and projections are overwritten. These triggers keep a copy of each in the same
-- transaction, so the copies are exactly what was committed.
CREATE SCHEMA witness;

CREATE TABLE witness.outbox (id text, number bigint, topic text, digest text, transaction bigint, snapshot text);

CREATE FUNCTION witness.before_outbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('witness.snapshot', pg_current_snapshot()::text, true);
    RETURN NULL;
END $$;

CREATE FUNCTION witness.after_outbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO witness.outbox
    SELECT body::json ->> 'id', id, destination, md5(body), pg_current_xact_id()::text::bigint,
           current_setting('witness.snapshot')
      FROM added;
    RETURN NULL;
END $$;

CREATE TRIGGER witness_before BEFORE INSERT ON outbox FOR EACH STATEMENT EXECUTE FUNCTION witness.before_outbox();
CREATE TRIGGER witness_after AFTER INSERT ON outbox REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION witness.after_outbox();

CREATE TABLE witness.projection (number bigserial, source text, state jsonb, at timestamptz);

CREATE FUNCTION witness.projected() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO witness.projection (source, state, at) VALUES (TG_TABLE_NAME, to_jsonb(NEW), clock_timestamp());
    RETURN NULL;
END $$;

CREATE TRIGGER witness AFTER INSERT OR UPDATE ON tenant_status FOR EACH ROW EXECUTE FUNCTION witness.projected();
CREATE TRIGGER witness AFTER INSERT OR UPDATE ON tenant_entitlement FOR EACH ROW EXECUTE FUNCTION witness.projected();
