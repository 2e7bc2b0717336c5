/*
 * try.h
 *	  Catching pg_fabric's own errors without a subtransaction.
 *
 * Use pgf_try() to carry on after a remote call or a log read fails.  Nothing is rolled
 * back, so the step must not hold a lock, a buffer pin or an SPI connection.
 */
#ifndef PGF_TRY_H
#define PGF_TRY_H

#include "pg/errors.h"

/*
 * Runs step(argument).  Returns NULL on success, or a palloc'd copy of an error that
 * pg_fabric raised.  Rethrows any other error, such as a query cancel.
 */
extern ErrorData *pgf_try(void (*step)(void *), void *argument);

#endif
