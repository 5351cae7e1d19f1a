# Write 0.1 ps means of F and of the Cauchy stress, tension positive.
reset_timestep 0
fix record all ave/time 1 $(round(100/dt)) $(round(100/dt)) &
    v_f11 v_f12 v_f13 v_zero v_f22 v_f23 v_zero v_zero v_f33 v_s11 v_s22 v_s33 v_s23 v_s13 v_s12 &
    file ${output} format " %.8g" title1 "# beta-HMX at 300 K, means of 0.1 ps" &
    title2 "# step F11 F12 F13 F21 F22 F23 F31 F32 F33 sigma11[GPa] sigma22[GPa] sigma33[GPa] sigma23[GPa] sigma13[GPa] sigma12[GPa]"
