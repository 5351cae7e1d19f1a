# Put the relaxed crystal into the reference cell, equilibrate it there, and define F and the stress.
# The cell is the mean of a run at 300 K and 1 atm. A 0.1% change of it moves the stress by 0.06 GPa.
units real
atom_style full
read_data relaxed.data
variable X equal ${nx}*6.56998
variable Y equal ${ny}*10.46248
variable Z equal ${nz}*7.57729
variable S equal $Z*-0.151976
change_box all x final 0 $X y final 0 $Y z final 0 $Z xy final 0 xz final $S yz final 0 remap units box
include settings.inc
fix move all nve
fix bath all langevin 300 300 500 ${seed} zero yes
variable f11 equal lx/$X
variable f22 equal ly/$Y
variable f33 equal lz/$Z
variable f12 equal xy/$Y
variable f23 equal yz/$Z
variable f13 equal (xz-v_f11*$S)/$Z
variable zero equal 0
variable s11 equal -pxx*1.01325e-4
variable s22 equal -pyy*1.01325e-4
variable s33 equal -pzz*1.01325e-4
variable s12 equal -pxy*1.01325e-4
variable s23 equal -pyz*1.01325e-4
variable s13 equal -pxz*1.01325e-4
run $(round(v_equilibration*1000/dt))
