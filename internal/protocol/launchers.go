package protocol

// SizeVariables are those in which launchers say how many processes they started, the innermost launcher's first.
var SizeVariables = []string{"BRAID_SIZE", "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}
