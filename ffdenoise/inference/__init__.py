"""From array to result in five steps, which `pipeline` joins: layout, measuring, plan, running, finishing."""
