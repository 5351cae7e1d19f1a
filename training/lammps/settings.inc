# Force field and integrator. `hmx md` sets every ${variable}.
variable pair string "buck/coul/long ${cutoff}"
include ff.inc
pair_modify tail yes
kspace_style pppm ${accuracy}
neighbor 1.5 bin
neigh_modify delay 0 every 1 check yes
timestep ${timestep}
if "${substeps} > 1" then "run_style respa 2 ${substeps} bond 1 angle 1 dihedral 1 improper 1 pair 2 kspace 2"
thermo_style custom step temp pe lx ly lz xy xz yz pxx pyy pzz pxy pxz pyz
thermo $(round(1000/dt))
