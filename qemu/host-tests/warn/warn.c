// SPDX-License-Identifier: GPL-2.0
/* Makes the kernel warn, to show that qemu/run notices. */

#include <linux/module.h>

static int __init warn_init(void)
{
	WARN(1, "this module warns on purpose\n");
	return 0;
}
module_init(warn_init);

MODULE_DESCRIPTION("Warns when loaded");
MODULE_LICENSE("GPL");
