-- Options of servers and user mappings are checked when they are set.
CREATE SERVER s FOREIGN DATA WRAPPER fabric_fdw;
CREATE SERVER s FOREIGN DATA WRAPPER fabric_fdw OPTIONS (workspace 'w', lakehouse ' ');
CREATE SERVER s FOREIGN DATA WRAPPER fabric_fdw OPTIONS (workspace 'w', lakehouse 'l');

ALTER SERVER s OPTIONS (ADD health_source 'log');
ALTER SERVER s OPTIONS (ADD health_source ' Delta_Log ');
ALTER SERVER s OPTIONS (ADD request_timeout 'soon');
ALTER SERVER s OPTIONS (ADD request_timeout '0');
ALTER SERVER s OPTIONS (ADD request_timeout '500ms', ADD job_timeout '2h');
ALTER SERVER s OPTIONS (ADD calls_per_minute '0');
ALTER SERVER s OPTIONS (DROP lakehouse);

-- TLS cannot be turned off, and no URL can smuggle in another host or a password.
ALTER SERVER s OPTIONS (ADD api_url 'http://localhost');
ALTER SERVER s OPTIONS (ADD api_url 'https://a@localhost');
ALTER SERVER s OPTIONS (ADD api_url 'https://localhost/?x=');
ALTER SERVER s OPTIONS (ADD proxy 'http://user:password@localhost:1');
ALTER SERVER s OPTIONS (ADD sql_endpoint 'localhost:70000');
ALTER SERVER s OPTIONS (ADD ca_file 'ca.pem');

-- Mistakes in a mapping are reported without its secret.
CREATE USER MAPPING FOR PUBLIC SERVER s;
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (client_secret 'hidden');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (client_secret 'hidden', access_token 'hidden');
CREATE USER MAPPING FOR PUBLIC SERVER s
    OPTIONS (tenant_id '../hidden', client_id 'c', client_secret 'hidden');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (client_certificate_file '/key');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (auth 'hidden');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (auth 'azure_cli', client_id 'c');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (auth 'environment', access_token 'hidden');
\set VERBOSITY terse
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (password 'hidden');
ALTER SERVER s OPTIONS (ADD lakehuose 'l');
\set VERBOSITY default

-- Hosts and files are for superusers to choose.
CREATE ROLE regress_owner IN ROLE fabric_reader;
GRANT USAGE ON FOREIGN DATA WRAPPER fabric_fdw TO regress_owner;
SET ROLE regress_owner;
CREATE SERVER mine FOREIGN DATA WRAPPER fabric_fdw
    OPTIONS (workspace 'w', lakehouse 'l', api_url 'https://localhost:1');
CREATE SERVER mine FOREIGN DATA WRAPPER fabric_fdw OPTIONS (workspace 'w', lakehouse 'l');
CREATE USER MAPPING FOR CURRENT_USER SERVER mine
    OPTIONS (tenant_id 't', client_id 'c', client_secret_file '/secret');
RESET ROLE;

-- Even then they do not work on a server whose owner could repoint it.
ALTER SERVER mine OPTIONS (ADD api_url 'https://localhost:1', ADD authority_url 'https://localhost:1');
CREATE USER MAPPING FOR CURRENT_USER SERVER mine
    OPTIONS (tenant_id 't', client_id 'c', client_secret_file '/secret');
SELECT * FROM fabric.table_health('mine.dbo.t');

SET client_min_messages = warning;
DROP SERVER s, mine CASCADE;
DROP OWNED BY regress_owner;
DROP ROLE regress_owner;
