/*
 * statement.h
 *	  How our Livy statements are recognised, and how they report.
 *
 * Each piece of work in a statement has a marker: a unique name of letters, digits and
 * hyphens.  The statement's code has a comment line with it, by which the statement is
 * found again after a lost answer.  The code prints the work's outcome as one line,
 * "MARKER: JSON".  Results are palloc'd.
 */
#ifndef PGF_STATEMENT_H
#define PGF_STATEMENT_H

#include "base/json.h"

/* The line to put in a statement's code. */
extern char *pgf_marker_line(const char *marker);

extern bool pgf_statement_has(const char *code, const char *marker);

/*
 * What a statement's output says of one marker: {"result": ...}, or "ename" and
 * "evalue" as Livy gives them for an error.  NULL if it says nothing.
 */
extern const PgfJson *pgf_statement_report(const PgfJson *output, const char *marker);

#endif
