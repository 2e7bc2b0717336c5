/*
 * pg_fabric.c
 *	  Loading the module: its settings and, if it is preloaded, its workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "fabric/auth/identity.h"
#include "jobs/worker.h"
#include "net/tds/tds.h"
#include "table/table.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	static char *databases;

	pgf_tds_unset_overrides();

	DefineCustomStringVariable(
		"fabric.default_server", "Server of table names that do not name one.", NULL,
		&pgf_default_server, "", PGC_USERSET, 0, NULL, NULL, NULL);

	DefineCustomStringVariable(
		"fabric.managed_identity_url",
		"Address of the service that gives a virtual machine its tokens.", NULL,
		&pgf_managed_identity_url, "http://169.254.169.254", PGC_SUSET, 0,
		pgf_check_managed_identity_url, NULL, NULL);

	DefineCustomIntVariable(
		"fabric.history_retention",
		"How long health history, ended jobs and resolved alerts are kept.", NULL,
		&pgf_history_retention_minutes, 90 * 24 * 60, 24 * 60, 100 * 365 * 24 * 60,
		PGC_SIGHUP, GUC_UNIT_MIN, NULL, NULL, NULL);

	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomStringVariable(
		"fabric.databases", "Databases whose workers start with the server.", NULL,
		&databases, "", PGC_POSTMASTER, GUC_LIST_INPUT, NULL, NULL, NULL);
	MarkGUCPrefixReserved("fabric");
	if (!IsBinaryUpgrade)
		pgf_register_workers(databases);
}
