SET schema = 'axe_catalog';

-- NULL is no limit.
CREATE TEMP TABLE roles AS FROM pga_role;
DROP TABLE pga_role;
CREATE TABLE pga_role (role_id BIGINT, role_name TEXT, can_login BOOLEAN, verifier TEXT, connection_limit BIGINT);
INSERT INTO pga_role BY NAME FROM roles;
DROP TABLE roles;

CREATE TABLE pga_role_setting (role_id BIGINT, setting_name TEXT, value TEXT);
