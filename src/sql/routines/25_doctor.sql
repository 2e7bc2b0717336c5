
-- fabric.doctor(), which tests each step of reaching a lakehouse.

CREATE FUNCTION fabric.doctor(server text DEFAULT NULL)
RETURNS TABLE (step text, ok boolean, detail text, fix text)
LANGUAGE c VOLATILE ROWS 16
AS 'MODULE_PATHNAME', 'pgf_sql_doctor';
COMMENT ON FUNCTION fabric.doctor IS
    'tries each step of reaching a lakehouse, and says how to mend those that fail';
