
-- The foreign-data wrapper.  Its servers and user mappings also configure maintenance.

CREATE FUNCTION fabric.fdw_validator(options text[], catalog oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_fdw_validator';

COMMENT ON FUNCTION fabric.fdw_validator IS 'checks the options of fabric_fdw''s objects';

CREATE FUNCTION fabric.fdw_handler() RETURNS fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_fdw_handler';

COMMENT ON FUNCTION fabric.fdw_handler IS 'reads foreign tables through the SQL analytics endpoint';

CREATE FOREIGN DATA WRAPPER fabric_fdw HANDLER fabric.fdw_handler VALIDATOR fabric.fdw_validator;

COMMENT ON FOREIGN DATA WRAPPER fabric_fdw IS 'a server is one Microsoft Fabric lakehouse';
