SET schema = 'axe_catalog';

-- The monitors' role is known by its id, which no other role can have. A role that a user
-- gave the same name keeps it, and gains nothing. No user can make a name that begins with pg_.
INSERT INTO pga_role (role_id, role_name, can_login)
SELECT -1, if(count(*) = 0, 'metastore_monitor', 'pg_metastore_monitor'), false FROM pga_role WHERE role_name = 'metastore_monitor';
