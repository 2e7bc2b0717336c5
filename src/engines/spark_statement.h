/*
 * spark_statement.h
 *	  Running calls of maintenance.py as one statement in a Livy session.
 */
#ifndef PGF_SPARK_STATEMENT_H
#define PGF_SPARK_STATEMENT_H

#include "engines/spark_plan.h"
#include "fabric/rest/livy.h"

/*
 * Submits a list of PgfSparkCall under the server's spark_settings, and returns the
 * statement's id.  Several calls run side by side, and an error in one then fails
 * neither the others nor the statement.  Can throw.
 */
extern const char *pgf_submit_calls(const PgfLivySession *session, const List *calls);

#endif
